"""Result tables explain themselves to someone who has only SQL."""

from emfit.etl.publish.descriptions import stored_outputs
from support.warehouse import HELMET, on

JOB = "[params]\nyear = 2023\n" + HELMET.replace(
    '"riders"', '"SELECT * FROM riders WHERE crash_year = :year"'
)
JOB += 'partition = "year"\nhistory = true'

COMMENTS = {
    "duckdb": "SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 'helmet_fit'",
    "postgresql": "SELECT attname, col_description(attrelid, attnum) FROM pg_attribute "
    "WHERE attrelid = 'helmet_fit'::regclass AND attnum > 0 AND NOT attisdropped",
    "mariadb": "SELECT column_name, column_comment FROM information_schema.columns "
    "WHERE table_schema = DATABASE() AND table_name = 'helmet_fit'",
}


def test_every_column_is_described_as_it_is_declared(warehouse):
    warehouse.with_riders().write(JOB).run(each={"year": [2023, 2024]})
    described = sorted(warehouse.sql("SELECT * FROM emfit_columns"))
    outputs = stored_outputs(warehouse.job().analyses["helmet"])
    assert described == sorted(
        (f"helmet_{suffix}", column.name, column.role, column.description)
        for suffix, output in outputs.items()
        for column in output.columns
    )
    stored = [(name, each) for name, (names, _) in warehouse.contents().items() for each in names]
    assert [row[:2] for row in described] == sorted(stored)


@on(*COMMENTS)
def test_comments_follow_a_new_shape_and_return_with_the_descriptions(warehouse):
    def assert_commented():
        query = "SELECT column_name, description FROM emfit_columns WHERE table_name = 'helmet_fit'"
        assert sorted(warehouse.sql(COMMENTS[warehouse.kind])) == sorted(warehouse.sql(query)) != []

    warehouse.with_riders().run()
    assert_commented()
    warehouse.write(HELMET + 'by = "crash_year"').run(rebuild=True)
    assert_commented()
    warehouse.sql("DROP TABLE emfit_columns")
    warehouse.run()
    assert_commented()
