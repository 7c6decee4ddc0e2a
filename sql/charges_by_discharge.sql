-- Report: completed stays joined back to the raw table. A filled charge is a median, so this
-- average runs a little low; for means with standard errors, set `copies` and use stays_draws.
SELECT
    hospital.discharge,
    COUNT(*) AS stays,
    COUNT(*) - COUNT(hospital.charges) AS charges_filled,
    AVG(hospital.charges) AS avg_observed,
    AVG(completed.charges) AS avg_completed
FROM hospital
JOIN stays_completed AS completed ON completed.stay_id = hospital.stay_id
GROUP BY hospital.discharge
ORDER BY hospital.discharge
