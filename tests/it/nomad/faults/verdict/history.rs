//! All that is known of one run, for whoever has to explain a violation.

use crate::nomad::faults::evidence::Evidence;
use crate::nomad::faults::fault::Incident;
use crate::nomad::faults::ledger::Event;
use crate::nomad::faults::state::Object;

pub fn of(evidence: &Evidence, incidents: &[Incident]) -> String {
    let Evidence { run, error, lock, recovery, .. } = evidence;
    let mut lines = vec![format!("{run:?}\nerror: {error}\nlock: {lock:?}\nrecovery: {recovery}")];
    for incident in incidents.iter().filter(|it| it.overlaps(run.created..u64::MAX)) {
        let Incident { fault, during, silenced, overload, .. } = incident;
        let own = incident.struck.iter().filter(|task| task.run() == Some(&run.id));
        let own: Vec<_> = own.map(|task| &task.job).collect();
        lines.push(format!("{fault:?} during {during:?}, silenced {silenced:?}, overload {overload:.1}, struck {own:?}"));
    }
    let event = |Event { time, action, mark }: &Event| format!("{time} {action:?} {mark:?}");
    lines.extend(evidence.events.iter().map(event));
    for (when, state) in [("before", &evidence.before), ("after", &evidence.after)] {
        let object = |Object { address, mark, tainted, deposed, .. }: &Object| {
            let flags = [(tainted, " tainted"), (deposed, " deposed")];
            let flags: String = flags.iter().filter(|it| *it.0).map(|it| it.1).collect();
            format!("{when}: {address} g{} {}{flags}", mark.generation, mark.value)
        };
        lines.extend(state.iter().map(object));
    }
    let log = evidence.apply_log.lines().filter(|line| !line.contains("local-exec"));
    lines.extend(log.map(|line| line.chars().take(300).collect()));
    lines.join("\n")
}
