//! One exact draw: the rank at which a random number falls in the cumulative distribution.

use super::logits::{best, highest, log_mass};

/// The most candidates that a query may ask for. They decide nearly every draw.
pub const MAX_TOP: usize = 128;

/// The filters of a distribution, in the order in which they apply, and the number that picks from what is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    /// The least probability kept, as a share of the best token's.
    pub min_p: f32,
    /// The number of tokens kept.
    pub top_k: Option<usize>,
    /// The share of probability kept.
    pub top_p: f32,
    /// At least 0, and below 1.
    pub uniform: f64,
}

impl Draw {
    /// The rank that is drawn among falling scores, or `None` if the list is too short to tell.
    ///
    /// If outcomes were left out, `log_mass` is the weight of them all, with the best weighing 1. Since the order is
    /// fixed, a longer list gives the same rank.
    pub fn among_best(&self, scores: &[f32], temperature: f32, log_mass: Option<f32>) -> Option<usize> {
        let best = *scores.first()?;
        let cumulative: Vec<f64> = scores
            .iter()
            .map(|score| f64::from((score - best) / temperature).exp())
            .take_while(|&weight| weight >= f64::from(self.min_p))
            .take(self.top_k.unwrap_or(usize::MAX))
            .scan(0.0, |sum, weight| {
                *sum += weight;
                Some(*sum)
            })
            .collect();

        let filters_end_here = cumulative.len() < scores.len() || self.top_k == Some(cumulative.len());
        let mut total = match log_mass.filter(|_| !filters_end_here) {
            None => *cumulative.last()?,
            Some(_) if self.min_p > 0.0 || self.top_k.is_some() => return None,
            Some(log_mass) => f64::from(log_mass).exp(),
        };
        if self.top_p < 1.0 {
            total = *cumulative.iter().find(|&&sum| sum >= f64::from(self.top_p) * total)?;
        }
        cumulative.iter().position(|&sum| sum > self.uniform * total)
    }

    /// The index that is drawn among all outcomes. Impossible ones score −∞.
    pub fn among_all(&self, scores: &[f32], temperature: f32) -> Option<usize> {
        let among = |count: usize, log_mass: Option<f32>| {
            let ranked = best(scores, count);
            let ranked_scores: Vec<f32> = ranked.iter().map(|&index| scores[index]).collect();
            let log_mass = log_mass.filter(|_| ranked.len() == count);
            self.among_best(&ranked_scores, temperature, log_mass).map(|rank| ranked[rank])
        };
        // Most draws land among the best few, and sorting the rest would cost a good part of a step.
        match self.top_k {
            Some(k) => among(k, None),
            None => {
                let log_mass = Some(log_mass(scores, highest(scores), temperature));
                let among_few = among(MAX_TOP, log_mass).or_else(|| among(16 * MAX_TOP, log_mass));
                among_few.or_else(|| among(scores.len(), None))
            }
        }
    }
}
