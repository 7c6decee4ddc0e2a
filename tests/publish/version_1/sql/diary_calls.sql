-- Source of the `calls` analysis: one row for each sales call logged in the diary week.
-- Physicians with no call belong in the roster, not here. Repeat calls and blank frequencies
-- stay in: emfit counts a physician once for each company.
SELECT physician_id, company, frequency
FROM calls
WHERE diary_day BETWEEN 1 AND 7  -- the same span as `window_days` in the job file
