# Does what $ARGV[0] says in `inner`, which `outer` calls by way of a sub in C.
use strict;
use warnings;
no warnings 'recursion';
use List::Util qw(first);

sub spin {
    my $stop = (times)[0] + ( shift // 1 );
    while ( (times)[0] < $stop ) {
        my $i = 0;
        $i++ while $i < 100_000;    # line: spin
    }
    return;
}

sub recurse {
    my ($depth) = @_;
    return $depth > 1 ? recurse( $depth - 1 ) : spin();
}

sub inner {
    my ($what) = @_;
    return spin()                                     if $what eq 'spin';
    return spin(0.02)                                 if $what eq 'brief';
    return syswrite( STDOUT, "ready\n" ) + sleep 1000 if $what eq 'wait';
    return my $hog = 'x' x ( length($what) << 28 )    if $what eq 'hog';
    return kill SEGV => $$                            if $what eq 'crash';
    return fork() ? wait : spin()                     if $what eq 'fork';
    return recurse($what);
}

sub outer {
    return first { inner($_) } @ARGV;    # line: outer
}

outer();
