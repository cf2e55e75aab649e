<?php

// A request that has PHP_CodeSniffer check one of its own files.

require '/usr/share/php/PHP/CodeSniffer/autoload.php';

define('PHP_CODESNIFFER_VERBOSITY', 0);
define('PHP_CODESNIFFER_CBF', false);
define('STDIN', fopen('/dev/null', 'r'));
$runner = new PHP_CodeSniffer\Runner();
$runner->config = new PHP_CodeSniffer\Config(['--standard=PSR12']);
$runner->init();
$path = '/usr/share/php/PHP/CodeSniffer/src/Files/File.php';
$file = new PHP_CodeSniffer\Files\LocalFile($path, $runner->ruleset, $runner->config);
$file->process();
echo $file->getErrorCount(), "\n";
