//! Unwinding with no kernel.
