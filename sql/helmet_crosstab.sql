-- Report: the completed crosstab of 1,000 simulated riders, pivoted, with totals.
SELECT
    police,
    SUM(CASE WHEN ems_helmet = 'N' THEN n ELSE 0 END) AS ems_no,
    SUM(CASE WHEN ems_helmet = 'Y' THEN n ELSE 0 END) AS ems_yes,
    SUM(n) AS total
FROM (
    SELECT 1 AS part, crash_helmet AS police, ems_helmet, n FROM helmet_simulated
    UNION ALL
    SELECT 2, 'Total', ems_helmet, n FROM helmet_simulated
) AS cells
GROUP BY part, police
ORDER BY part, police
