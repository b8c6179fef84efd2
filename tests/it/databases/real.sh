#!/bin/sh
# Starts the real servers of the folder $1, and runs the drivers with the Python $2. It runs in namespaces of its own, so
# the usual ports are free, and the servers end with it.
set -eu
PATH=$1:$PATH
"$2" -c 'import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8914, b"lo".ljust(16, b"\0") + b"\1".ljust(24, b"\0"))'
{
  # PostgreSQL does not run as root.
  unshare --map-user=1 sh -c 'initdb --no-sync --auth=trust --username=app postgres && postgres -D postgres -k ""' &
  (mysqld --no-defaults --initialize-insecure --user=root --datadir="$PWD/mysql" &&
    mysqld --no-defaults --user=root --datadir="$PWD/mysql" --socket="$PWD/mysql.sock" --mysqlx=OFF) &
  redis-server --save "" &
  mkdir mongodb && mongod --dbpath mongodb --nounixsocket &
} >&2
for port in 5432 3306 6379 27017; do
  tries=600
  until "$2" -c "import socket; socket.create_connection(('127.0.0.1', $port))" 2>/dev/null; do
    [ $((tries -= 1)) -gt 0 ]
    sleep 0.3
  done
done
"$2" drivers.py --real
