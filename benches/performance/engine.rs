//! The engine alone, with 1,000 objects in 100 members and in 1,000.

use kubefedctl::synthetic::SyntheticFleet;

use crate::{Figures, deployment, median, peak_megabytes, seconds};

const OBJECTS: usize = 1000;

pub fn measure() -> Figures {
    let [(_, few), (propagating, many)] = [100, 1000].map(|members| {
        let mut fleet = None;
        let propagating = seconds(|| {
            fleet = Some(SyntheticFleet::propagate(deployment("web"), OBJECTS, members).unwrap())
        });
        let mut fleet = fleet.unwrap();
        assert_eq!(fleet.copies, (OBJECTS + 1) * members);
        let changes =
            (0..21).map(|number| seconds(|| fleet.relabel("team", &number.to_string()).unwrap()));
        (propagating, median(changes.collect()))
    });
    vec![
        (
            "peak memory with 1,000 members, MB",
            peak_megabytes(std::process::id()),
        ),
        ("making the million copies, s", propagating),
        ("a label change with 1,000 members, ms", many * 1000.0),
        ("the same, over that with 100", many / few),
    ]
}
