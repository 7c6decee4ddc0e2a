-- Report: how much a week's silence says. For a physician who logged no call from a company, this
-- is the chance that the company reaches them all the same. From the tables of tracker.toml.
-- `emfit sql tracker.toml --join reach` prints the query that gives each physician their chances.
SELECT company, month, SUM(probability) AS reached_though_unseen
FROM reach_probabilities
WHERE noted_bits IS NULL AND frequency <> 'never'
GROUP BY company, month
ORDER BY company, month
