//! Whether a fold pays, and how far back it should reach.
//!
//! A fold makes the provider rewrite its cache from the first edit on. The cost of that has two parts. Text
//! that has grown old since the last fold, and that stays, is rewritten once however the folds are timed.
//! The rest is overhead that every fold pays again: the fresh steps, and whatever an earlier fold already
//! rewrote. Not folding has a cost too, since old bytes are read from the cache with every request. The sum
//! of that cost and the overhead is least when folds are spaced so that the two are equal.

use super::Planner;
use super::old::{OldCandidate, Saving};
use crate::Bill;
use crate::models::CacheKind;

/// How many steps back a [`CacheKind::RequestEnds`] cache is trusted to look. The provider looks 20 message
/// endings back, and a step can hold more than one.
const LOOKBACK_STEPS: usize = 18;

impl Planner<'_> {
    /// The position among the old candidates from which to fold now, or `None` if no fold is due.
    ///
    /// It tries three folds, from the widest to the narrowest, and takes the first that pays.
    pub(super) fn due_fold(&self) -> Option<usize> {
        let state = &self.folding;
        // First, everything that is old.
        if state.is_requested || self.fold_pays(0) {
            return Some(0);
        }
        // Any fold drops all bound thinking, so a narrower one would rewrite just as much of the cache.
        if state.has_bound_thinking || state.old.sum_from(0).bytes < self.rules.min_fold {
            return None;
        }

        // Second, everything after the oldest point up to which the cache can still be read.
        let items = state.old.items();
        let readable = match self.model.cache {
            CacheKind::RequestEnds => {
                let too_far_back = state.cached_steps.partition_point(|&step| !self.is_within_lookback(step));
                let oldest = *state.cached_steps.get(too_far_back)?;
                items.partition_point(|item| item.step < oldest)
            }
            CacheKind::AnyPrefix | CacheKind::Markers => 0,
        };
        if readable > 0 && self.fold_pays(readable) {
            return Some(readable);
        }

        // Third, if that fold was unaffordable, as many of the latest candidates as are affordable.
        let is_unaffordable = |item: &OldCandidate| {
            let removed = state.old.sum_since(item).bytes;
            !self.can_afford(self.rewritten_bytes(self.rewrite_start(item.step), removed), removed)
        };
        if !is_unaffordable(items.get(readable)?) {
            return None;
        }
        let from = readable + items[readable..].partition_point(is_unaffordable);
        self.fold_pays(from).then_some(from)
    }

    /// Whether a fold from position `from` on meets the four conditions in docs/reference/projection.md.
    fn fold_pays(&self, from: usize) -> bool {
        let state = &self.folding;
        let prices = self.model.prices;
        let saving = self.saving_from(from);
        if saving.bytes < self.rules.min_fold {
            return false;
        }
        let Some(first_edited) = self.first_edited_step(from) else { return false };
        let rewrite_start = self.rewrite_start(first_edited);
        let rewritten = self.rewritten_bytes(rewrite_start, saving.bytes);

        let first_fresh = state.first_fresh_step();
        let first_newly_old = state.fresh_at_last_fold.max(rewrite_start.unwrap_or(0));
        let newly_old = self.steps[first_fresh].bytes_before - self.steps[first_newly_old].bytes_before;
        let rewritten_once =
            newly_old.saturating_sub(self.saving_from(from.max(state.passed_over_count)).bytes);
        let overhead = prices.rewrite_cost(rewritten.saturating_sub(rewritten_once));
        let cost_of_waiting = prices.read * saving.bytes_sent_while_old(first_fresh) as f64;

        // With nothing else to go by, a conversation is as likely as not to last as many steps again.
        let expected_gain = prices.read_cost(saving.bytes) * self.steps.len() as f64;
        cost_of_waiting >= overhead
            && expected_gain >= prices.rewrite_cost(rewritten)
            && self.can_afford(rewritten, saving.bytes)
    }

    /// Whether the bill would stay within the policy's overrun if the conversation ended right after the
    /// fold. A young conversation has saved nothing yet, and may end before a rewrite pays off.
    fn can_afford(&self, rewritten: usize, removed: usize) -> bool {
        let prices = self.model.prices;
        let Bill { direct, projected } = self.findings.conversation_bill;
        // Add the folding request to both bills. Its new bytes cost the same in both, so they are left out.
        let direct = direct + prices.read_cost(self.direct.cached);
        let kept = self.rewritten_bytes(None, removed);
        let projected = projected + prices.read_cost(kept) + prices.rewrite_cost(rewritten);
        projected <= (1.0 + self.rules.max_overrun) * direct
    }

    /// How many cached bytes must be written again if the rewrite begins at step `start` and the fold takes
    /// out `removed` bytes. With no `start`, the rewrite begins at the request's first byte.
    fn rewritten_bytes(&self, start: Option<usize>, removed: usize) -> usize {
        let still_cached = start.map_or(0, |step| self.steps[step].bytes_before);
        self.steps.last().map_or(0, |last| last.bytes_before.saturating_sub(still_cached + removed))
    }

    /// What a fold of the old candidates from position `from` on would remove. Pinned ones would stay.
    pub(super) fn saving_from(&self, from: usize) -> Saving {
        let state = &self.folding;
        let Some(first) = state.old.items().get(from) else { return Saving::default() };
        let mut saving = state.old.sum_since(first);
        for &at in &state.pinned {
            if (first.candidate..state.aged_count).contains(&at) {
                saving = saving - Saving::new(self.candidates[at].saving, self.candidates[at].step);
            }
        }
        saving
    }

    /// The first step that a fold from position `from` on would change, by a receipt or by dropping thinking.
    pub(super) fn first_edited_step(&self, from: usize) -> Option<usize> {
        let mut old = self.folding.old.items().iter().skip(from);
        let step = old.find(|item| !self.candidates[item.candidate].is_pinned())?.step;
        Some(step.min(self.folding.first_thinking_step.unwrap_or(step)))
    }

    /// The step from which the cache must be rewritten after an edit in step `edited`. All that comes before
    /// it can still be read. `None` means that nothing can.
    pub(super) fn rewrite_start(&self, edited: usize) -> Option<usize> {
        let cached = &self.folding.cached_steps;
        let last_cached = || cached[..cached.partition_point(|&step| step <= edited)].last().copied();
        match self.model.cache {
            CacheKind::AnyPrefix => Some(edited),
            CacheKind::Markers => last_cached(),
            CacheKind::RequestEnds => last_cached().filter(|&step| self.is_within_lookback(step)),
        }
    }

    fn is_within_lookback(&self, step: usize) -> bool {
        self.steps.len() - step <= LOOKBACK_STEPS
    }
}
