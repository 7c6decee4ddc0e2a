-- Source of the `helmet` analysis: motorcyclists who left hospital alive, one row for each rider
-- in each imputed linkage. Leave out GROUP BY: emfit counts these rows inside the database.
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
JOIN hospital ON hospital.stay_id = pairs.stay_id
-- A rider with no EMS record stays in, with EMS helmet use unknown.
LEFT JOIN ems ON ems.ems_id = pairs.ems_id
WHERE crash.vehicle = 'MC'
  AND hospital.discharge <> 'died'
  AND crash.crash_year = :year
