<?php

// Makes up call chains, and runs each once. Each prints PHP's own backtrace from its leaf. From a shell it goes on for
// $argv[1] seconds. Under FPM a request runs the chain that its query numbers.

// How a link may be written. SELF is its name, and NEXT calls the one after it.
const LINKS = [
    "function SELF() {\n  NEXT;\n}",
    "function SELF() {\n  array_map(function () {\n    NEXT;\n  }, [0]);\n}",
    "function SELF() {\n  \$later = fn () =>\n    NEXT;\n  \$later();\n}",
    "function SELF() {\n  \$a = [1, 2];\n  usort(\$a, function () {\n    NEXT;\n    return 0;\n  });\n}",
    "class cSELF {\n  function run() {\n    NEXT;\n  }\n}\nfunction SELF() {\n  (new cSELF())->run();\n}",
    "class pSELF {\n  static function run() {\n    NEXT;\n  }\n}\nclass cSELF extends pSELF {}\n"
        . "function SELF() {\n  cSELF::run();\n}",
    "class cSELF {\n  function __call(\$name, \$all) {\n    NEXT;\n  }\n}\nfunction SELF() {\n  (new cSELF())->any();\n}",
    "class cSELF {\n  function __get(\$name) {\n    NEXT;\n  }\n}\nfunction SELF() {\n  (new cSELF())->any;\n}",
    "function SELF() {\n  (new class {\n    function run() {\n      NEXT;\n    }\n  })->run();\n}",
    "function gSELF() {\n  yield 1;\n  NEXT;\n}\nfunction SELF() {\n  foreach (gSELF() as \$value) {}\n}",
    "function gSELF() {\n  yield 1;\n  NEXT;\n}\nfunction hSELF() {\n  yield from gSELF();\n}\n"
        . "function iSELF() {\n  yield from hSELF();\n}\nfunction SELF() {\n  iterator_to_array(iSELF());\n}",
    "function SELF() {\n  try {\n    throw new Exception();\n  } catch (Exception \$e) {\n    NEXT;\n  }\n}",
    "function SELF() {\n  eval('\n\nNEXT;');\n}",
];
const FIBER = "function SELF() {\n  \$fiber = new Fiber(function () {\n    Fiber::suspend();\n    NEXT;\n  });\n"
    . "  \$fiber->start();\n  \$fiber->resume();\n}";
const LEAF = <<<'PHP'
    function tiny_N($value) { return $value + 1; }
    function spin_N() {
      \report(N, debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS));
      for ($stop = \now() + 0.004; \now() < $stop;) {
        for ($i = 0; $i < 200;) $i = tiny_N($i);
        array_map('tiny_N', [1, 2, 3]);
      }
    }

    PHP;

function now()
{
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

// An entry has a function and the place in its caller.
function report($number, $entries)
{
    $frames = [];
    foreach ($entries as $index => $entry) {
        $caller = $entries[$index + 1] ?? ['function' => '{main}'];
        $name = ['include' => '{include}', 'eval' => '{eval}'][$caller['function']] ?? $caller['function'];
        if (isset($caller['class']) && strpos($name, '{closure:') !== 0) {
            $name = explode("\0", $caller['class'])[0] . "::$name";
        }
        array_unshift($frames, explode("\0", $name)[0] . ' ' . ($entry['line'] ?? 0));
    }
    echo implode("\t", [$number, ...$frames]), "\n";
}

function run($number)
{
    mt_srand($number);
    $links = PHP_VERSION_ID < 80100 ? LINKS : [...LINKS, FIBER];
    [$text, $call] = [preg_replace('/\b(tiny_|spin_|)N\b/', "\${1}$number", LEAF), "spin_$number()"];
    for ($index = mt_rand(1, 20); $index > 0; $index--) {
        $name = "link{$index}_$number";
        $link = strtr($links[mt_rand(0, count($links) - 1)], ['SELF' => $name, 'NEXT' => $call]);
        [$text, $call] = [$text . str_repeat("\n", mt_rand(1, 3)) . $link, "$name()"];
    }
    $path = sys_get_temp_dir() . "/chain$number.php";
    file_put_contents($path, "<?php\n$text\n$call;\n");
    include $path;
    unlink($path);
}

if (PHP_SAPI === 'cli') {
    for ($number = 1; now() < $argv[1]; $number++) {
        run($number);
    }
} else {
    run((int) $_SERVER['QUERY_STRING']);
}
