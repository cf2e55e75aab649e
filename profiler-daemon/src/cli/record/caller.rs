//! The user who called `sudo`, to whom the command and the output belong.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::{mem, ptr};

use anyhow::{Context, Result};

/// Linux's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65_536;

#[derive(Clone)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// The variables that `sudo` set to root's, with the caller's values.
    pub environment: Vec<(&'static str, OsString)>,
}

impl Caller {
    /// Returns `None` unless we are root on behalf of somebody else.
    pub fn behind_sudo() -> Result<Option<Self>> {
        // Running the command as root because of a garbled id would be the worst guess.
        let id = |name| match std::env::var(name).ok().filter(|text| !text.is_empty()) {
            None => Ok(None),
            Some(text) => (text.parse::<u32>().ok().filter(|id| *id != u32::MAX).map(Some))
                .with_context(|| format!("{name}={text:?} is not an id; correct it or unset it")),
        };
        if !rustix::process::geteuid().is_root() {
            return Ok(None);
        }
        let Some(uid @ 1..) = id("SUDO_UID")? else { return Ok(None) };
        let gid = id("SUDO_GID")?;
        let unlisted = || Self { uid, gid: gid.unwrap_or(uid), groups: Vec::new(), environment: Vec::new() };
        Ok(Some(Self::look_up(uid, gid).unwrap_or_else(unlisted)))
    }

    fn look_up(uid: u32, gid: Option<u32>) -> Option<Self> {
        let mut strings = vec![0; 16 * 1024];
        let mut found = ptr::null_mut();
        // SAFETY: all zeroes is a valid `passwd`. Once an entry is found, its strings point into `strings`, which
        // outlives them.
        let (name, home, gid) = unsafe {
            let mut entry: libc::passwd = mem::zeroed();
            libc::getpwuid_r(uid, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
            if found.is_null() {
                return None;
            }
            (CStr::from_ptr(entry.pw_name), CStr::from_ptr(entry.pw_dir), gid.unwrap_or(entry.pw_gid))
        };

        let mut groups = vec![0; MAX_GROUPS];
        let mut count = MAX_GROUPS as libc::c_int;
        // SAFETY: `count` is the length of `groups`.
        let listed = unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
        groups.truncate(usize::try_from(listed).unwrap_or(0));

        let text = |text: &CStr| OsStr::from_bytes(text.to_bytes()).to_owned();
        let environment = vec![("USER", text(name)), ("LOGNAME", text(name)), ("HOME", text(home))];
        Some(Self { uid, gid, groups, environment })
    }
}
