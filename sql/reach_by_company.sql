-- Report: the share of physicians whom each company calls on at all, beside the share who logged
-- a call in the diary week.
SELECT
    stats.company,
    stats.estimate AS reach,
    stats.ci_lower,
    stats.ci_upper,
    stats.naive AS naive_reach,
    fit.n AS physicians,
    fit.status
FROM calls_stats AS stats
JOIN calls_fit AS fit ON fit.company = stats.company
WHERE stats.statistic = 'reach'
ORDER BY reach DESC
