//! What has become of a child.

use crate::problem::Problem;

#[derive(Clone, Debug)]
pub enum Condition {
    /// The child is not running yet, for this reason if it is held up.
    Starting(Option<String>),
    Running,
    /// The child's process has certainly ended.
    Ended(Problem),
    /// The launcher has lost track of the child, whose process may still be running.
    Vanished(Problem),
}
