-- Source of the `helmet` analysis: motorcyclists who did not die in hospital, one row for each
-- rider in each imputed linkage. Leave out GROUP BY: emfit counts the rows in the database.
-- The year is a parameter, from [params] in the job file.
SELECT
    pairs.imputation,
    crash.crash_id,
    crash.county,
    crash.helmet AS crash_helmet,
    ems.helmet AS ems_helmet,
    hospital.charges
FROM imputed_match_pairs AS pairs
JOIN crash ON crash.crash_id = pairs.crash_id
-- Outer joins keep a rider who lacks a record: what it would have said is then unknown.
LEFT JOIN hospital ON hospital.stay_id = pairs.stay_id
LEFT JOIN ems ON ems.ems_id = pairs.ems_id
WHERE crash.vehicle = 'MC'
  AND COALESCE(hospital.discharge, 'unknown') <> 'died'
  AND crash.crash_year = :year
