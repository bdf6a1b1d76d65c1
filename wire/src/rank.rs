//! A process's rank, from the variables that launchers set.

/// The variables for the rank and for the job's size. A launcher that is usually run by another comes before that one.
const LAUNCHERS: [[&str; 2]; 5] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// `None` unless this process is one of several.
pub fn from_environment() -> Option<u32> {
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    LAUNCHERS.into_iter().find_map(|[rank, size]| number(rank).filter(|_| number(size) > Some(1)))
}
