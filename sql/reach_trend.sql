-- Report: each company's reach month by month, from the tables of tracker.toml. The change is NULL
-- in the first month, and after a month that is missing it spans the gap.
SELECT
    stats.company,
    stats.month,
    stats.estimate AS reach,
    stats.ci_lower,
    stats.ci_upper,
    stats.estimate - LAG(stats.estimate) OVER (
        PARTITION BY stats.company ORDER BY stats.month
    ) AS reach_change,
    fit.status
FROM reach_stats AS stats
JOIN reach_fit AS fit ON fit.month = stats.month AND fit.company = stats.company
WHERE stats.statistic = 'reach'
ORDER BY stats.company, stats.month
