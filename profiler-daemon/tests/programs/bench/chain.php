<?php

// Works under 40 frames in all, as chain.py does, until it is killed.

function leaf()
{
    for ($turns = 0; true; $turns++) {
    }
}

function ping($depth)
{
    return $depth ? pong($depth - 1) : leaf();
}

function pong($depth)
{
    return $depth ? ping($depth - 1) : leaf();
}

ping(29);
