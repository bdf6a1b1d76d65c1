//! What `/proc/PID/stat` says of a process. The numbers of the fields are those of proc(5).

pub struct Stat {
    pub name: String,
    /// The fields from the third on, which follow the name.
    fields: String,
}

impl Stat {
    /// `None` if there is no such process.
    pub fn of(pid: u32) -> Option<Self> {
        let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name may hold anything, parentheses included.
        let (name, fields) = text.split_once('(')?.1.rsplit_once(')')?;
        Some(Self { name: name.into(), fields: fields.into() })
    }

    fn field(&self, number: usize) -> &str {
        self.fields.split_ascii_whitespace().nth(number - 3).unwrap_or_default()
    }

    fn number(&self, number: usize) -> u64 {
        self.field(number).parse().unwrap_or(0)
    }

    pub fn parent(&self) -> u32 {
        self.number(4) as u32
    }

    /// When the process started, in clock ticks. That tells it from a later process with the same pid.
    pub fn start_time(&self) -> u64 {
        self.number(22)
    }

    /// Whether a signal or a debugger has stopped the process.
    pub fn is_stopped(&self) -> bool {
        matches!(self.field(3), "T" | "t")
    }

    /// The status, as `wait` gives it, of a process that has ended and that its parent has not collected.
    pub fn zombie_status(&self) -> Option<i32> {
        // A main thread that has exited is a zombie while the other threads run on.
        (self.field(3) == "Z" && self.number(20) == 1).then(|| self.number(52) as i32)
    }

    /// Where the program's code, stack and heap are, which only `exec` changes. It is `None` during an `exec` or an
    /// exit, and for a process that we may not inspect.
    pub fn layout(&self) -> Option<[u64; 4]> {
        Some([26, 27, 28, 47].map(|field| self.number(field))).filter(|addresses| !addresses.contains(&0))
    }

    /// Whether the program was started with no variables at all.
    pub fn has_empty_environment(&self) -> bool {
        self.layout().is_some() && self.number(50) == self.number(51)
    }
}
