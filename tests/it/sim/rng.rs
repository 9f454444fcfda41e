//! The only source of randomness in a history.

pub struct SimulationRng {
    rng: fastrand::Rng,
    /// Multiplies the probability of every fault. 0 disables faults.
    pub fault_multiplier: u32,
}

impl SimulationRng {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self { fault_multiplier: rng.u32(0..4), rng }
    }

    pub fn pick_below(&mut self, limit: usize) -> usize {
        self.rng.usize(..limit)
    }

    pub fn sample_percent(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Returns true with a probability of `percent * fault_multiplier` percent.
    pub fn sample_fault(&mut self, percent: u32) -> bool {
        self.sample_percent(percent * self.fault_multiplier)
    }

    pub fn pick_from<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.pick_below(choices.len())].clone()
    }
}
