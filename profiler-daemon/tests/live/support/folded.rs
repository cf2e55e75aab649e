//! Folded stacks, and assertions on their call chains.

use std::collections::BTreeSet;
use std::fmt;
use std::process::Command;
use std::sync::LazyLock;

/// Fewer samples than this show nothing about a share.
pub(super) const ENOUGH_SAMPLES: u64 = 20;
/// Parts of the names of files that distributions ship stripped. No other file may give an address in place of a name.
const STRIPPED: [&str; 16] = [
    ".so.",
    "python3",
    "ruby",
    "php",
    "perl",
    ".cpython-",
    "[vdso]",
    "beam.smp",
    "dash",
    "java",
    "env",
    "dotnet",
    "libhost",
    "libcoreclr",
    "libclrjit",
    "libSystem.",
];

/// The names of Debian's modules for PHP and Perl, which are stripped too.
static MODULES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let find = r"find /usr/lib/php /usr/lib/*/perl* -name '*.so' -printf '%f\n'";
    let names = Command::new("sh").args(["-c", find]).output().unwrap().stdout;
    String::from_utf8(names).unwrap().lines().map(str::to_owned).collect()
});

/// The frames that stand for what is not known.
const PLACEHOLDERS: [&str; 9] =
    ["[gap]", "[unknown]", "[python]", "[java]", "[javascript]", "[dotnet]", "[ruby]", "[php]", "[perl]"];

/// One line of a folded profile.
#[derive(Clone)]
pub struct Stack {
    pub comm: String,
    /// From the root, as printed: with `_[k]`, `_[i]` and `_[j]`.
    pub frames: Vec<String>,
    pub samples: u64,
}

impl Stack {
    /// Whether `chain` occurs with no frame between its links. A link may leave out the suffix.
    pub fn has(&self, chain: &[&str]) -> bool {
        let is = |frame: &String, name: &&str| {
            frame.strip_prefix(name).is_some_and(|suffix| matches!(suffix, "" | "_[k]" | "_[i]" | "_[j]"))
        };
        self.frames.windows(chain.len()).any(|run| run.iter().zip(chain).all(|(frame, name)| is(frame, name)))
    }

    /// Whether it is not cut, and has frames that contain these parts in this order.
    pub fn runs_through(&self, parts: &[&str]) -> bool {
        let mut frames = self.frames.iter();
        !self.is_truncated() && parts.iter().all(|part| frames.any(|frame| frame.contains(part)))
    }

    /// Whether a frame contains `part`.
    pub fn has_part(&self, part: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(part))
    }

    pub fn is_truncated(&self) -> bool {
        self.frames.first().is_some_and(|root| root.starts_with("[truncated"))
    }

    /// Whether it has lost frames or names.
    pub fn is_damaged(&self) -> bool {
        let is_lost = |frame: &String| match frame.split_once("+0x") {
            Some((file, _)) => !STRIPPED.iter().any(|part| file.contains(part)) && !MODULES.contains(file),
            None => PLACEHOLDERS.contains(&frame.as_str()),
        };
        self.is_truncated() || self.frames.iter().any(is_lost)
    }
}

/// A profile, hottest stack first.
#[derive(Clone)]
pub struct Folded(pub Vec<Stack>);

impl Folded {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let stack = |line: &str| {
            let (frames, samples) = line.rsplit_once(' ')?;
            let mut frames = frames.split(';').map(str::to_owned);
            Some(Stack { comm: frames.next()?, frames: frames.collect(), samples: samples.parse().ok()? })
        };
        let mut stacks: Vec<Stack> =
            text.lines().map(|line| stack(line).unwrap_or_else(|| panic!("not a folded stack: {line:?}"))).collect();
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.samples));
        Self(stacks)
    }

    pub fn samples(&self) -> u64 {
        self.0.iter().map(|stack| stack.samples).sum()
    }

    pub fn filter(&self, keep: impl Fn(&Stack) -> bool) -> Self {
        Self(self.0.iter().filter(|stack| keep(stack)).cloned().collect())
    }

    /// The stacks that have this frame, to count them. To judge them, use [`Self::expect_with`].
    pub fn with(&self, frame: &str) -> Self {
        self.filter(|stack| stack.has(&[frame]))
    }

    /// The stacks that `keep` accepts, for the caller to judge. A sample that has lost its stack would slip through any
    /// filter, so this asserts that the same programs' other samples are not damaged, apart from 1% of all.
    #[track_caller]
    pub fn expect_matching(&self, keep: impl Fn(&Stack) -> bool) -> Self {
        let kept = self.filter(&keep);
        assert!(kept.samples() >= ENOUGH_SAMPLES, "only {} samples match, among:\n{self:?}", kept.samples());
        let programs: BTreeSet<_> = kept.0.iter().map(|stack| &stack.comm).collect();
        let all = self.filter(|stack| programs.contains(&stack.comm));
        all.assert_share(0.99, |stack| keep(stack) || !stack.is_damaged());
        kept
    }

    /// The stacks that have this frame, by way of [`Self::expect_matching`].
    #[track_caller]
    pub fn expect_with(&self, frame: &str) -> Self {
        self.expect_matching(|stack| stack.has(&[frame]))
    }

    /// The stacks of the processes of this name.
    pub fn of(&self, comm: &str) -> Self {
        self.filter(|stack| stack.comm == comm)
    }

    /// Asserts that there are enough samples, and that at least `share` of them are `right`.
    #[track_caller]
    pub fn assert_share(&self, share: f64, right: impl Fn(&Stack) -> bool) {
        let (all, wrong) = (self.samples(), self.filter(|stack| !right(stack)));
        assert!(all >= ENOUGH_SAMPLES, "only {all} samples:\n{self:?}");
        let allowed = ((1.0 - share) * all as f64).ceil() as u64;
        assert!(wrong.samples() <= allowed, "{} of {all} samples are not as expected:\n{wrong:?}", wrong.samples());
    }

    /// Asserts that 99% of the stacks that have the chain's last frame have the whole chain, and reach their root.
    /// The program's other samples must not be damaged.
    #[track_caller]
    pub fn assert_chain(&self, chain: &[&str]) {
        self.expect_with(chain.last().unwrap()).assert_share(0.99, |stack| stack.has(chain) && !stack.is_truncated());
    }
}

impl fmt::Debug for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut hottest = self.0.iter().take(12);
        hottest.try_for_each(|stack| writeln!(f, "{:6} {};{:.2000}", stack.samples, stack.comm, stack.frames.join(";")))
    }
}
