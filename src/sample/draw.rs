//! One exact draw from a ranked list that may be only the head of the distribution.

/// What narrows a distribution, in the order in which it applies.
#[derive(Clone, Debug)]
pub(super) struct Filters {
    pub temperature: f32,
    pub min_p: f32,
    pub top_k: Option<usize>,
    pub top_p: f32,
}

impl Filters {
    /// The rank at which the cumulative probability passes `uniform`, or `None` if the list is too short to tell.
    ///
    /// `scores` fall. If outcomes were left out, `log_mass` is the weight of them all, with the best weighing 1. Since
    /// the order is fixed, a longer list gives the same rank for the same `uniform`.
    pub fn draw(&self, scores: &[f32], log_mass: Option<f32>, uniform: f64) -> Option<usize> {
        let best = *scores.first()?;
        let cumulative: Vec<f64> = scores
            .iter()
            .map(|score| f64::from((score - best) / self.temperature).exp())
            .take_while(|&weight| weight >= f64::from(self.min_p))
            .take(self.top_k.unwrap_or(usize::MAX))
            .scan(0.0, |sum, weight| {
                *sum += weight;
                Some(*sum)
            })
            .collect();

        let was_cut = cumulative.len() < scores.len() || self.top_k == Some(cumulative.len());
        let mut total = match log_mass.filter(|_| !was_cut) {
            None => *cumulative.last()?,
            Some(_) if self.min_p > 0.0 || self.top_k.is_some() => return None,
            Some(log_mass) => f64::from(log_mass).exp(),
        };
        if self.top_p < 1.0 {
            total = *cumulative.iter().find(|&&sum| sum >= f64::from(self.top_p) * total)?;
        }
        cumulative.iter().position(|&sum| sum > uniform * total)
    }
}
