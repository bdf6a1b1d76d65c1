//! The table of opt-in checks. The command line, its help and the shim's settings all come from it.

use serde::{Deserialize, Serialize};

pub struct Spec {
    /// The check's flag, without the dashes. Traces store this name.
    pub name: &'static str,
    pub flag: Flag,
    /// The checks that this one turns on. Their own lists are not followed.
    pub implies: &'static [CheckId],
    /// The checks that cannot run beside this one, because the driver serves one tool at a time.
    pub conflicts: &'static [CheckId],
    /// The check that finds the same mistakes with less harm, and so takes this one's place under `--deep`.
    pub covered_by: Option<CheckId>,
    pub systems: Systems,
    pub limit: Option<Limit>,
    /// The check needs NVIDIA's Sanitizer API.
    pub patches_kernels: bool,
}

/// How the command line asks for a check, with the help for that flag.
pub enum Flag {
    Switch(&'static str),
    /// The flag may be followed by `=REGEX`.
    Pattern(&'static str),
    /// The collector declares the flag among its other options.
    Elsewhere,
}

pub enum Systems {
    All,
    /// On another system, tracing goes on without the check.
    LinuxOrSkip,
    /// On another system, the run is refused, and these options are suggested instead.
    LinuxOrUse(&'static str),
}

/// The option for the most memory that a check may add.
pub struct Limit {
    pub name: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

const PLAIN: Spec = Spec {
    name: "",
    flag: Flag::Elsewhere,
    implies: &[],
    conflicts: &[],
    covered_by: None,
    systems: Systems::All,
    limit: None,
    patches_kernels: false,
};

macro_rules! checks {
    ($($id:ident { $($field:ident: $value:expr),* $(,)? })*) => {
        /// An option that acts on the device.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum CheckId { $($id),* }

        pub const COUNT: usize = [$(CheckId::$id),*].len();
        pub const ALL: [CheckId; COUNT] = [$(CheckId::$id),*];
        static SPECS: [Spec; COUNT] = [$(Spec { $($field: $value,)* ..PLAIN }),*];
    };
}

checks! {
    Pinpoint { name: "pinpoint", flag: Flag::Switch("Name the launch that faults, from progress marks") }
    Core {
        name: "core",
        flag: Flag::Switch("Stop at a fault, and report its thread and device source line; implies --pinpoint"),
        implies: &[CheckId::Pinpoint],
    }
    Guard {
        name: "guard",
        flag: Flag::Switch("End each allocation at an unmapped page, so that overruns fault at once; implies --pinpoint"),
        implies: &[CheckId::Pinpoint],
        covered_by: Some(CheckId::Kernels),
        limit: Some(Limit { name: "guard-limit", default: "4GiB", help: "The most device memory that --guard may add" }),
    }
    Verify {
        name: "verify",
        flag: Flag::Switch(
            "Check that memory which no kernel is given reads back as it was written, and that the host waits for copies",
        ),
        limit: Some(Limit { name: "verify-limit", default: "2GiB", help: "The most host memory that --verify may add" }),
    }
    Gpu { name: "gpu", systems: Systems::LinuxOrSkip }
    Kernels {
        name: "kernels",
        flag: Flag::Pattern("Check each memory access inside kernels: in all, or in those whose names match"),
        conflicts: &[CheckId::Gpu, CheckId::Core, CheckId::HangDump],
        systems: Systems::LinuxOrUse("--guard --verify"),
        patches_kernels: true,
    }
    HangDump { name: "on-hang dump", systems: Systems::LinuxOrUse("--on-hang kill") }
    Values {
        name: "values",
        flag: Flag::Switch("Sum up each tensor after each launch, to find the origin of a NaN and to compare runs"),
        systems: Systems::LinuxOrUse("--verify"),
    }
    Races {
        name: "races",
        flag: Flag::Pattern("Find races between the threads of kernels: in all, or in those whose names match"),
        conflicts: &[CheckId::Gpu, CheckId::Core, CheckId::HangDump],
        systems: Systems::LinuxOrUse("compute-sanitizer --tool racecheck"),
        patches_kernels: true,
    }
}

impl CheckId {
    pub fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub fn bit(self) -> u32 {
        1 << self as u32
    }

    pub fn is_available(self) -> bool {
        cfg!(target_os = "linux") || matches!(self.spec().systems, Systems::All)
    }

    /// Whether `--deep` turns it on where it can. The others look for no mistake, or need another option.
    pub fn is_deep(self) -> bool {
        !matches!(self.spec().flag, Flag::Elsewhere)
    }

    /// A check that is on, and that conflicts with this one or covers it. `--deep` then leaves this one out.
    pub fn rival(self, is_on: impl Fn(Self) -> bool) -> Option<Self> {
        let is_rival = |other: Self| self.spec().conflicts.contains(&other) || other.spec().conflicts.contains(&self);
        ALL.into_iter().find(|other| is_on(*other) && (is_rival(*other) || self.spec().covered_by == Some(*other)))
    }

    /// The bytes that the check may add unless the user says otherwise. A check without a limit has 0.
    pub fn default_limit(self) -> u64 {
        let default = self.spec().limit.as_ref().and_then(|limit| limit.default.parse::<bytesize::ByteSize>().ok());
        default.map_or(0, |size| size.as_u64())
    }
}

/// The checks that are asked for by name, and with `is_deep` all the others that can run beside them.
pub fn wanted(is_named: impl Fn(CheckId) -> bool, is_deep: bool) -> Vec<CheckId> {
    let mut on = Vec::from_iter(with_implied(is_named));
    let mut others = Vec::from_iter(ALL.into_iter().filter(|it| is_deep && it.is_deep() && it.is_available()));
    // Those that look inside kernels find the most, so they choose first.
    others.sort_by_key(|check| !check.spec().patches_kernels);
    for check in others {
        if check.rival(|other| on.contains(&other)).is_none() {
            on.push(check);
        }
    }
    with_implied(|check| on.contains(&check)).collect()
}

/// The checks that are asked for, and those that they imply, in the order of the table.
fn with_implied(is_asked_for: impl Fn(CheckId) -> bool) -> impl Iterator<Item = CheckId> {
    let turns_on = |given: CheckId, check| given == check || given.spec().implies.contains(&check);
    ALL.into_iter().filter(move |check| ALL.into_iter().any(|given| turns_on(given, *check) && is_asked_for(given)))
}
