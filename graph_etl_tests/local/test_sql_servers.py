"""The SQL servers that other tests read from."""

from sqlalchemy import NullPool, create_engine


def test_dvdrental_is_loaded_whole(dvdrental_url):
    with create_engine(dvdrental_url, poolclass=NullPool).connect() as database:
        counts = [
            database.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()
            for table in ("actor", "film_actor", "payment")
        ]
    assert counts == [200, 5462, 16049]
