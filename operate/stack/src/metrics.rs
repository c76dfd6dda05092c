//! One scrape of a role's `/metrics`.

#[derive(Debug, Clone, Default)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of every series of a metric; zero if there is none.
    pub fn sum(&self, name: &str) -> f64 {
        self.sum_where(name, &[])
    }

    /// The sum of the series that have all of `labels`.
    pub fn sum_where(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (metric, present) = series.split_once('{').unwrap_or((series, ""));
            let has = |(key, value): &(&str, &str)| format!(",{present}").contains(&format!(",{key}=\"{value}\""));
            (metric == name && labels.iter().all(has)).then(|| value.parse::<f64>().ok())?
        };
        self.text.lines().filter_map(value).fold(0.0, |sum, value| sum + value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_only_the_named_metric_and_labels() {
        let text = "# TYPE a counter\na{hop=\"x\",kind=\"y\"} 2\na{hop=\"z\",subkind=\"y\"} 3\na_more 7\n";
        let metrics = Metrics { text: text.into() };
        assert_eq!(metrics.sum("a"), 5.0);
        assert_eq!(metrics.sum_where("a", &[("kind", "y")]), 2.0);
        assert_eq!(metrics.sum("b"), 0.0);
    }
}
