//! Headers, notes, debug links and load segments.

use std::io::ErrorKind;

use profiler_model::{ElfAddress, FileOffset};

use super::*;
use crate::headers::Headers;
use crate::{Binary, Fingerprint};

const ID: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];

fn program() -> Vec<u8> {
    let note = build_id_note(ID);
    let elf = Elf::new().section(".note", elf::SHT_NOTE, elf::SHF_ALLOC, &note).data(".text", b"code").loaded();
    elf.segment(elf::PT_NOTE, elf::PF_R, FIRST_SECTION, BASE + FIRST_SECTION, note.len() as u64).build()
}

fn binary(file: &[u8]) -> Binary {
    Binary::read(&temporary_file(file), Headers::read(file).unwrap(), Fingerprint(0)).unwrap()
}

#[test]
fn a_file_of_another_kind_or_byte_order_is_invalid_and_a_short_one_ends_early() {
    let error = |file: &[u8]| Headers::read(file).unwrap_err().kind();
    assert_eq!(error(&[b'#'; 64]), ErrorKind::InvalidData);
    assert_eq!(error(&patched(program(), &[(5, &[elf::ELFDATA2MSB])])), ErrorKind::InvalidData);
    assert_eq!(error(&program()[..63]), ErrorKind::UnexpectedEof);
}

#[test]
fn damaged_section_headers_cost_neither_the_segments_nor_the_build_id() {
    let size_of_names = program().len() - 32;
    let damages: [(usize, &[u8]); 5] = [
        (E_SHOFF, &[0; 8]),
        (E_SHOFF, &[0xff; 8]),
        (E_SHNUM, &[0xff; 2]),
        (E_SHSTRNDX, &[9]),
        (size_of_names, &[7; 8]),
    ];
    for damage in damages {
        let file = patched(program(), &[damage]);
        let headers = Headers::read(&file[..]).unwrap();
        assert_eq!((headers.sections.len(), headers.segments.len()), (0, 2), "{damage:?}");
        assert_eq!(headers.build_id(&file[..]).unwrap(), ID);
    }
}

#[test]
fn damaged_program_headers_cost_neither_the_sections_nor_the_build_id() {
    for damage in [(E_PHOFF, &[0xff; 8][..]), (E_PHNUM, &[0xff; 2])] {
        let file = patched(program(), &[damage]);
        let headers = Headers::read(&file[..]).unwrap();
        assert!(headers.segments.is_empty());
        assert_eq!(headers.section(".text").unwrap().read(&file[..], 4).unwrap(), b"code");
        assert_eq!(headers.build_id(&file[..]).unwrap(), ID);
    }
}

#[test]
fn a_section_that_claims_a_huge_size_is_refused_before_it_is_allocated() {
    let size_of_text = program().len() - 64 - 32;
    let file = patched(program(), &[(size_of_text, &[0x7f; 8])]);
    let text = Headers::read(&file[..]).unwrap().section(".text").unwrap().read(&file[..], 1 << 20);
    assert_eq!(text.unwrap_err().kind(), ErrorKind::FileTooLarge);
}

#[test]
fn a_note_that_runs_past_its_section_gives_no_build_id() {
    assert_eq!(binary(&program()).build_id, "deadbeef");
    assert_eq!(binary(&patched(program(), &[(FIRST_SECTION as usize + 4, &[5])])).build_id, "");
}

#[test]
fn a_debug_link_is_a_bare_file_name_with_a_checksum() {
    let link = |content: &[u8]| {
        let file = Elf::new().data(".gnu_debuglink", content).build();
        Headers::read(&file[..]).unwrap().debug_link(&file[..])
    };
    assert_eq!(link(b"../../a.debug\0\0\0\x07\0\0\0"), Some(("a.debug".into(), 7)));
    assert_eq!([link(b"..\0\0\x07\0\0\0"), link(b"a.debug"), link(b"a.debug\0\x07")], [None, None, None]);
}

#[test]
fn a_page_that_two_segments_share_has_the_address_of_the_one_that_fits_the_mapping() {
    // As lld lays them out.
    let elf = Elf::new().segment(elf::PT_LOAD, elf::PF_R, 0, 0, 0x600);
    let binary = binary(&elf.segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0x600, 0x1600, 0x100).build());
    let address = |offset, is_code| binary.page_address(FileOffset(offset), is_code).map(|address| address.0);
    assert_eq!([address(0, false), address(0, true), address(0x1000, true)], [Some(0), Some(0x1000), None]);
    assert_eq!(binary.code(), 0x1600..0x1700);
}

#[test]
fn a_page_in_which_two_segments_of_code_start_has_no_address() {
    let elf = Elf::new().segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0x100, 0x1_0100, 4);
    let binary = binary(&elf.segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0x600, 0x2_0600, 0x100).build());
    assert_eq!(binary.page_address(FileOffset(0), true), None);
}

#[test]
fn a_read_stops_at_the_end_of_its_segment_and_a_segment_past_the_files_end_gives_nothing() {
    let elf = Elf::new().data(".text", b"code").loaded();
    let bytes = elf.segment(elf::PT_LOAD, elf::PF_X, u64::MAX - 1, u64::MAX - 8, u64::MAX).build();
    let (binary, file, mut buffer) = (binary(&bytes), temporary_file(&bytes), [0; 8]);
    assert_eq!(binary.read_loaded(&file, ElfAddress(BASE + FIRST_SECTION + 1), &mut buffer), 3);
    assert_eq!(buffer[..3], *b"ode");
    assert_eq!(binary.read_loaded(&file, ElfAddress(u64::MAX - 8), &mut buffer), 0);
    assert_eq!(binary.headers.offset_of(ElfAddress(u64::MAX)), None);
}
