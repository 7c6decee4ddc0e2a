-- Report: the observed counts over all linkages, with average hospital charges.
-- Each linkage's average is weighted by its riders, which is exact where charges have no gaps.
SELECT
    COALESCE(crash_helmet, 'unknown') AS police,
    COALESCE(ems_helmet, 'unknown') AS ems,
    SUM(n) AS links,
    SUM(n * avg_charges) / SUM(CASE WHEN avg_charges IS NOT NULL AND n > 0 THEN n END) AS avg_charges
FROM helmet_counts
GROUP BY crash_helmet, ems_helmet
ORDER BY police, ems
