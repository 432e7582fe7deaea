//! A cap on the work that one schema or value may cause. A step is a few nanoseconds, or about a byte allocated.
//!
//! Neither the validator nor the CEL interpreter can be told to stop. But both call our code all the time, so that
//! code counts their steps, and unwinds out of them once the steps are spent. This runs no panic hook and prints nothing.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// The payload that tells our own unwinding from a panic.
struct Exhausted;

/// Runs `work`, and gives `None` if it spends more than `steps`. They also count against any budget around this one.
pub fn within<T>(steps: usize, work: impl FnOnce() -> T) -> Option<T> {
    let outer = STEPS_LEFT.get();
    let granted = steps.min(outer);
    STEPS_LEFT.set(granted);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    STEPS_LEFT.set(if outer == usize::MAX { outer } else { outer - (granted - STEPS_LEFT.get()) });
    match outcome {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Exhausted>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

/// Counts work. Outside [`within`] it does nothing.
#[inline]
pub fn spend(steps: usize) {
    let left = STEPS_LEFT.get();
    if left == usize::MAX {
        return;
    }
    match left.checked_sub(steps) {
        Some(left) => STEPS_LEFT.set(left),
        None => give_up(),
    }
}

#[cold]
fn give_up() -> ! {
    STEPS_LEFT.set(0);
    resume_unwind(Box::new(Exhausted))
}

#[cfg(test)]
mod tests {
    use super::{spend, within};

    #[test]
    fn an_inner_budget_draws_on_the_outer_one() {
        let thrice = |outer| within(outer, || [(); 3].map(|()| within(10, || spend(8)).is_some()));
        assert_eq!((thrice(24), thrice(23)), (Some([true; 3]), Some([true, true, false])));
        assert_eq!(within(7, || spend(8)), None);
        spend(usize::MAX - 1);
        assert_eq!(within(8, || spend(8)), Some(()));
    }

    #[test]
    #[should_panic = "a real one"]
    fn a_panic_is_passed_on() {
        within(1, || panic!("a real one"));
    }
}
