from support.warehouse import mariadb, postgresql, warehouse  # noqa: F401
