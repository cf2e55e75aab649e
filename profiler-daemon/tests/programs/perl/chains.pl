# Makes up call chains for $ARGV[0] seconds, runs each once and drops it. Each prints Perl's own backtrace from its leaf.
use strict;
use warnings;
use Config;
use if $Config{useithreads}, 'threads';
use List::Util  ();
use Symbol      qw(delete_package);
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID CLOCK_PROCESS_CPUTIME_ID);

# How a link may be written. SELF is its name, OWNER its package, and NEXT calls the one after it.
my @LINKS = (
    "sub SELF {\n  NEXT;\n  1\n}",
    "sub SELF {\n  for my \$i (1) {\n    while (\$i) {\n      NEXT;\n      last;\n    }\n  }\n}",
    "sub SELF {\n  my \$kept = 1;\n  my \$later = sub {\n    \$kept && NEXT;\n  };\n  \$later->();\n}",
    "sub SELF {\n  eval {\n    NEXT;\n    1\n  } or die \$@;\n}",
    "sub SELF {\n  eval { die 'x' };\n  NEXT;\n  1\n}",
    "sub SELF {\n  eval '\n\nNEXT; 1' or die \$@;\n}",
    "sub SELF {\n  List::Util::first {\n    NEXT;\n    1\n  } 1;\n}",
    "sub SELF {\n  my \@sorted = sort { NEXT } 1, 2;\n}",
    "sub by_SELF {\n  NEXT;\n  0\n}\nsub SELF {\n  my \@sorted = sort by_SELF 1, 2;\n}",
    "sub TIESCALAR { bless [] }\nsub FETCH {\n  NEXT;\n  1\n}\nsub SELF {\n  tie my \$tied, 'OWNER';\n  my \$got = \$tied;\n}",
    "use overload '+' => sub {\n  NEXT;\n  1\n};\nsub SELF {\n  my \$sum = bless([]) + 1;\n}",
    "use overload '<=>' => sub {\n  NEXT;\n  0\n};\nsub SELF {\n  my \@sorted = sort { 0 + (\$a <=> \$b) } bless([]), 1;\n}",
    "sub DESTROY {\n  NEXT;\n}\nsub SELF {\n  my \$object = bless [];\n  undef \$object;\n  1\n}",
    "sub to_SELF {\n  NEXT;\n  1\n}\nsub SELF {\n  goto &to_SELF;\n}",
    "sub SELF {\n  my sub own_SELF {\n    NEXT;\n    1\n  }\n  own_SELF();\n}",
    "use utf8;\nsub gr\x{f6}\x{df}e_SELF {\n  NEXT;\n  1\n}\nsub \x{8a08}_SELF {\n  gr\x{f6}\x{df}e_SELF();\n}\n"
      . "sub SELF {\n  OWNER->\x{8a08}_SELF;\n}",
);
my $LEAF = <<'PERL';
package Leaf;
sub tiny_NUMBER { $_[0] + 1 }
sub spin_NUMBER {
  ::report(NUMBER);
  my $stop = ::now() + 0.004;
  while (::now() < $stop) {
    my $i = 0;
    $i = tiny_NUMBER($i) while $i < 100;
    List::Util::first { !tiny_NUMBER($_) } 1, 2, 3;
  }
  0
}
PERL

sub now { return clock_gettime(CLOCK_THREAD_CPUTIME_ID) }

# An entry has a sub and the place in its caller. A block's `eval` is no call, and the line within it counts.
sub report {
    my ($number) = @_;
    my ( @frames, $line );
    for ( my $depth = 1 ; my @entry = caller $depth ; $depth++ ) {
        next if $entry[3] eq '(eval)' && !defined $entry[6];
        unshift @frames, "$entry[3] $line" if $line;
        $line = $entry[2];
    }
    my $is_main = !$Config{useithreads} || threads->tid == 0;
    return print join( "\t", $number, $is_main ? "(main) $line" : (), @frames ), "\n";
}

sub run {
    my ($number) = @_;
    my ( $text, $call, @packages ) = ( $LEAF =~ s/NUMBER/$number/gr, "Leaf::spin_$number()", 'Leaf' );
    for my $index ( 0 .. rand 20 ) {
        my ( $package, $name ) = ( "Made::P${index}_$number", "link${index}_$number" );
        my $link = $LINKS[ rand @LINKS ] =~ s/SELF/$name/gr =~ s/OWNER/$package/gr =~ s/NEXT/$call/gr;
        $text .= "\n" x rand(3) . "package $package;\n$link\n";
        $call = "${package}::$name()";
        push @packages, $package;
    }
    utf8::upgrade($text);
    my $start = eval "no warnings; $text sub { $call }" or die $@;    ## no critic (ProhibitStringyEval)
    $Config{useithreads} && $number % 8 == 0 ? threads->create($start)->join : $start->();
    delete_package($_) for @packages;
    return;
}

binmode STDOUT, ':encoding(UTF-8)';
STDOUT->autoflush;
srand 1;
for ( my $number = 1 ; clock_gettime(CLOCK_PROCESS_CPUTIME_ID) < $ARGV[0] ; $number++ ) {
    run($number);
}
