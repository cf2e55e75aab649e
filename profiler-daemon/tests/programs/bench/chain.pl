# Works under 40 frames in all, as chain.py does, until it is killed.
use strict;
use warnings;

sub leaf {
    my $turns = 0;
    $turns++ while 1;
    return;
}

sub ping {
    my ($depth) = @_;
    return $depth ? pong( $depth - 1 ) : leaf();
}

sub pong {
    my ($depth) = @_;
    return $depth ? ping( $depth - 1 ) : leaf();
}

ping(31);
