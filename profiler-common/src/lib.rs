//! Shared records.
#![no_std]
