//! The statistics as tables.

use super::document::{Calls, Kernel, Launched, LineShare, PoolLevel, PoolUse, Share, Stats, Times};
use crate::text::{duration, number, percent, printable, size};

/// The last column is text of any length, and the others are figures.
fn table<const N: usize>(
    title: &str,
    heading: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    top: usize,
) -> String {
    let left_out = rows.len().saturating_sub(top);
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows.take(top)).collect();
    if rows.len() == 1 {
        return format!("{title}: none\n\n");
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        if column + 1 == N { 0 } else { rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) }
    });
    let line = |row: &[String; N]| {
        (0..N).map(|column| format!("  {:>1$}", printable(&row[column]), widths[column])).collect::<String>() + "\n"
    };
    let rest =
        if left_out > 0 { format!("  and {} more; see --top\n", number(left_out as u64)) } else { String::new() };
    format!("{title}\n{}{rest}\n", rows.iter().map(line).collect::<String>())
}

fn calls(title: &str, rows: &[Calls], top: usize) -> String {
    let row = |row: &Calls| {
        let name = row.place.as_ref().map_or(row.call.into(), |place| format!("{} in {place}", row.call));
        [
            duration(row.total_ns),
            number(row.count),
            duration(row.total_ns / row.count.max(1)),
            duration(row.longest_ns),
            name,
        ]
    };
    table(title, ["total", "count", "mean", "longest", "call"], rows.iter().map(row), top)
}

fn launched(row: &Launched, name: String) -> [String; 5] {
    let or_dash = |value: Option<u64>, show: fn(u64) -> String| value.map_or("-".into(), show);
    [or_dash(row.gpu_ns, duration), or_dash(row.runs, number), duration(row.host_ns), number(row.launches), name]
}

fn window(Times { from_ns, to_ns }: &Times) -> String {
    format!(
        "From {:.6} s to {}\n\n",
        *from_ns as f64 / 1e9,
        to_ns.map_or("the end of the run".into(), |to| format!("{:.6} s", to as f64 / 1e9))
    )
}

fn pool(pool: &PoolUse, top: usize) -> String {
    let level = |level: &PoolLevel, name: &str| {
        [size(level.peak_bytes), duration(level.peak_ns), size(level.end_bytes), name.into()]
    };
    let levels =
        [level(&pool.allocated, "allocated: in live blocks"), level(&pool.reserved, "reserved: taken from CUDA")];
    let title = format!("The {} pool in {} memory of {}", pool.allocators.join(" and "), pool.memory, pool.process);
    let end = format!("at the end ({})", duration(pool.end_ns));
    let line = |line: &LineShare| {
        let holder = match &line.largest_tensor {
            Some(tensor) if line.blocks == 1 => format!("{} ({tensor})", line.holder),
            Some(tensor) => format!("{} (up to {tensor})", line.holder),
            None => line.holder.clone(),
        };
        [size(line.bytes), percent(line.bytes, pool.allocated.peak_bytes), number(line.blocks), holder]
    };
    let lines = pool.by_line.iter().map(line);
    table(&title, ["peak", "at", &end, "memory"], levels.into_iter(), usize::MAX)
        + &table("Who held the peak of allocated memory", ["held", "share", "blocks", "line"], lines, top)
}

impl Stats {
    /// With at most `top` rows in each table.
    pub fn render(&self, top: usize) -> String {
        let kernels = self.kernels.iter().map(|Kernel { all, operators }| {
            let name = match &operators[..] {
                [] => all.name.clone(),
                [_] | [_, _] => format!("{}: {}", operators.join(", "), all.name),
                [first, others @ ..] => format!("{first} and {} more: {}", others.len(), all.name),
            };
            launched(all, name)
        });
        let operators = self.operators.iter().map(|operator| launched(operator, operator.name.clone()));
        let heading = |what| ["on the GPU", "runs", "on the host", "launches", what];
        let hint = if self.kernels.first().is_some_and(|kernel| kernel.all.runs.is_none()) {
            " (record with --gpu for their times on the GPU)"
        } else {
            ""
        };
        let copies =
            self.copies.iter().map(|copies| [size(copies.bytes), number(copies.count), copies.direction.into()]);
        let peaks = self.peaks.iter().map(|peak| {
            let row = |share: &Share| [size(share.bytes), percent(share.bytes, peak.bytes), share.holder.clone()];
            let title = format!(
                "Peak {} memory of {}: {}, at {}",
                peak.memory,
                peak.process,
                size(peak.bytes),
                duration(peak.time_ns)
            );
            table(&title, ["held", "share", "stack"], peak.by_stack.iter().map(row), top)
                + &table("The same, by library", ["held", "share", "library"], peak.by_library.iter().map(row), top)
        });
        let growing = self.growing.iter().map(|growth| {
            [
                size(growth.bytes),
                number(growth.steps),
                format!("{} memory of {}: {}", growth.memory, growth.process, growth.place),
            ]
        });
        let tables = [
            self.window.iter().map(window).collect(),
            self.advice.render(top),
            calls("Time in calls", &self.calls, top),
            table(&format!("Kernels{hint}"), heading("kernel"), kernels, top),
            if self.operators.is_empty() {
                String::new()
            } else {
                table("Operators", heading("operator"), operators, top)
            },
            table("Copies", ["bytes", "count", "direction"], copies, top),
            peaks.collect(),
            self.pools.iter().map(|usage| pool(usage, top)).collect(),
            table("Call sites whose memory keeps growing", ["reached", "steps", "place"], growing, top),
            calls("Where the host waited longest", &self.waits, top),
        ];
        tables.concat().trim_end().to_owned() + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_is_as_wide_as_its_last_and_longest_row_needs() {
        let text =
            table("Title", ["n", "name"], (0..20_000).map(|at: u32| [at.to_string(), "text".into()]), usize::MAX);
        assert!(text.starts_with("Title\n      n  name\n      0  text\n") && text.ends_with("  19999  text\n\n"));
    }
}
