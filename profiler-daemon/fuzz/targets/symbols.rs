//! ELF files as the symbolizer reads them: symbol tables, stubs, compressed sections and split DWARF.
#![no_main]

use profiler_daemon::fuzz;
use profiler_fuzz::elf_files;

profiler_fuzz::target! {
    fuzz::symbol_tables => elf_files(),
    fuzz::debug_sections => elf_files(),
}
