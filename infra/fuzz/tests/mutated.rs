//! A short, seeded fuzzing run. `infra/fuzz/run` is longer and coverage-guided.
#![cfg(test)]

use fastrand::Rng;
use headsync_fuzz::{PARSERS, Parser};

const ITERATION_COUNT: usize = 5000;

/// Returns a sample in which up to three ranges are replaced by a random byte or by a slice of another sample.
fn mutate_sample(rng: &mut Rng, samples: &[String]) -> String {
    let mut bytes = samples[rng.usize(..samples.len())].clone().into_bytes();
    for _ in 0..rng.u32(1..4) {
        let source = samples[rng.usize(..samples.len())].as_bytes();
        let start = rng.usize(..=bytes.len());
        let source_start = rng.usize(..source.len());
        let end = bytes.len().min(start + rng.usize(..6));
        let replacement = if rng.u32(..4) == 0 {
            vec![rng.u8(..)]
        } else {
            source[source_start..source.len().min(source_start + rng.usize(..24))].into()
        };
        bytes.splice(start..end, replacement);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn mutated_input_causes_no_parser_panic_or_hang() {
    for Parser { name, run_input } in PARSERS {
        let files = std::fs::read_dir(format!("{}/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut samples: Vec<_> = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        samples.sort();
        for sample in &samples {
            assert!(run_input(sample), "{name} rejects {sample}");
        }
        let mut rng = Rng::with_seed(7);
        let accepted_count = (0..ITERATION_COUNT).filter(|_| run_input(&mutate_sample(&mut rng, &samples))).count();
        assert!((ITERATION_COUNT / 100..ITERATION_COUNT).contains(&accepted_count), "{name} accepted {accepted_count}");
    }
}
