//! Divides something scarce among users, so that no few of them can take it all.
//!
//! A user may hold at most as much as stays free. So the first can have half, the next a quarter,
//! and someone who comes later still finds room.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub(crate) struct Shares(Arc<Mutex<Ledger>>);

struct Ledger {
    total: usize,
    taken: usize,
    by_user: HashMap<String, usize>,
}

/// What one request holds. It is given back when this is dropped.
pub(crate) struct Share {
    shares: Shares,
    user: String,
    amount: usize,
}

impl Shares {
    pub(crate) fn of(total: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { total, taken: 0, by_user: HashMap::new() })))
    }

    /// `None` if the user would then hold more than is fair.
    pub(crate) fn take(&self, user: &str, amount: usize) -> Option<Share> {
        let mut share = self.take_regardless(user, 0);
        share.grow(amount).then_some(share)
    }

    /// For what can no longer be refused.
    pub(crate) fn take_regardless(&self, user: &str, amount: usize) -> Share {
        self.0.lock().add(user, amount);
        Share { shares: self.clone(), user: user.to_owned(), amount }
    }
}

impl Ledger {
    fn add(&mut self, user: &str, amount: usize) {
        self.taken += amount;
        *self.by_user.entry(user.to_owned()).or_default() += amount;
    }
}

impl Share {
    /// False, with no change, if the user would then hold more than is fair.
    #[must_use]
    pub(crate) fn grow(&mut self, more: usize) -> bool {
        let mut ledger = self.shares.0.lock();
        let held = ledger.by_user.get(&self.user).unwrap_or(&0) + more;
        if held + ledger.taken + more > ledger.total {
            return false;
        }
        ledger.add(&self.user, more);
        self.amount += more;
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.shares.0.lock();
        ledger.taken -= self.amount;
        if let Some(held) = ledger.by_user.get_mut(&self.user) {
            *held -= self.amount;
            if *held == 0 {
                ledger.by_user.remove(&self.user);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_user_gets_half_of_what_the_others_left() {
        let shares = Shares::of(64);
        let take_all = |user| Vec::from_iter(std::iter::from_fn(|| shares.take(user, 1)));
        let held = ["ann", "bob", "cy"].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [32, 16, 8]);
        drop(held);
        assert!(shares.0.lock().by_user.is_empty());
        assert_eq!(take_all("cy").len(), 32);
    }
}
