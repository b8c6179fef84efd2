"""Does the same with each database's usual driver, and gives the shape of what came back.

With `--real` it fills the servers and prints all of that. Otherwise it offers each as a tool.
"""

import json
import sys

import psycopg
import pymongo
import pymysql
import redis
import toolkit

IS_REAL = "--real" in sys.argv
CUSTOMERS = [(1, "Ada", "ada@mail.test", "a"), (2, "Grace", "grace@mail.test", "b")]
COLUMNS = ("id", "name", "email", "note")


def shape(value):
    if isinstance(value, dict):
        return {key: shape(field) for key, field in value.items()}
    return [shape(item) for item in value] if isinstance(value, list | tuple) else type(value).__name__


def sql(connection, errors, code_of):
    cursor = connection.cursor()
    if IS_REAL:
        cursor.execute("CREATE TABLE customers (id int, name text, email text, note text)")
        cursor.executemany("INSERT INTO customers VALUES (%s, %s, %s, %s)", CUSTOMERS)

    def outcome(text, *values):
        try:
            cursor.execute(text, values or None)
        except errors as error:
            return code_of(error)
        return cursor.description and [[column[0] for column in cursor.description], shape(cursor.fetchall())]

    return [
        outcome("SELECT * FROM customers"),
        outcome("SELECT c.name, id AS number FROM customers c WHERE name <> %s", "O'Brien"),
        outcome("SELECT count(*) AS total FROM customers"),
        outcome("SELECT 1 AS one"),
        outcome("SELECT 'open"),
        outcome("UPDATE customers SET note = 'c'"),
        outcome("START TRANSACTION READ ONLY"),
        outcome("DELETE FROM customers"),
        outcome("ROLLBACK"),
        outcome("DELETE FROM customers"),
    ]


def postgres():
    connection = psycopg.connect("host=127.0.0.1 user=app dbname=postgres", autocommit=True)
    return sql(connection, psycopg.Error, lambda error: error.sqlstate)


def mysql():
    connection = pymysql.connect(host="127.0.0.1", user="root", database="mysql", autocommit=True)
    return sql(connection, pymysql.Error, lambda error: error.args[0])


def redis_in_both_versions():
    def outcomes(client):
        client.flushall()
        return [
            *(client.ping(), client.set("a", "1"), client.get("a"), client.type("a"), client.exists("a")),
            *(client.hset("b", mapping={"email": "a", "note": "b"}), client.hgetall("b"), client.keys(), client.scan()),
            *(client.rpush("c", "1"), client.lrange("c", 0, -1), client.info()["redis_version"]),
            client.pipeline().set("d", "1").incr("d").execute(),
        ]

    return [shape(outcomes(redis.Redis(decode_responses=True, protocol=version))) for version in (2, 3)]


def mongodb():
    database = pymongo.MongoClient("127.0.0.1").app
    customers = database.customers
    added = customers.insert_many({"_id": row[0], **dict(zip(COLUMNS, row, strict=True))} for row in CUSTOMERS)
    found = [list(customers.find({"name": {"$ne": ""}})), customers.distinct("name"), added.acknowledged]
    changed = customers.update_one({"id": 1}, {"$set": {"note": "c"}}).modified_count
    return [shape(found), changed, customers.count_documents({}), database.list_collection_names()]


CHECKS = [postgres, mysql, redis_in_both_versions, mongodb]
if IS_REAL:
    print(json.dumps({check.__name__: check() for check in CHECKS}))
else:
    for check in CHECKS:
        toolkit.tool("Uses the database.")(check)
        toolkit.functions[check.__name__] = lambda check=check: json.dumps([check.__name__, check()])
    toolkit.serve()
