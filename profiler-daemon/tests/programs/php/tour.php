<?php

// Does what $argv[1] says in `inner`, which `outer` calls by way of a function in C.

function now()
{
    return getrusage()['ru_utime.tv_sec'] + getrusage()['ru_utime.tv_usec'] / 1e6;
}

function spin($seconds = 1)
{
    for ($stop = now() + $seconds; now() < $stop;) {
        for ($i = 0; $i < 100000; $i++) { // line: spin
        }
    }
}

function recurse($depth)
{
    $depth > 1 ? recurse($depth - 1) : spin();
}

function inner($what)
{
    switch ($what) {
        case 'spin':
            return spin();
        case 'brief':
            return spin(0.02);
        case 'wait':
            echo "ready\n";
            return sleep(1000);
        case 'hog':
            ini_set('memory_limit', '-1');
            return str_repeat('x', 1 << 30);
        case 'crash':
            return system('kill -SEGV ' . getmypid());
        case 'fork':
            return function_exists('pcntl_fork') && pcntl_fork() ? pcntl_wait($status) : spin();
        default:
            return recurse((int) $what);
    }
}

function outer($argv)
{
    array_map('inner', [$argv[1]]); // line: outer
}

outer($argv);
