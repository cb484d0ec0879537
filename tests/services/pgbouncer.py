"""PgBouncer in front of a PostgreSQL server."""

import shutil

from tests.services.postgres import PASSWORD, USER, Server


def program():
    """Its path, or None. Debian keeps it off a user's PATH."""
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


class PgBouncer(Server):
    def __init__(self, postgres, mode, size):
        super().__init__()
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(f"""\
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = {mode}
default_pool_size = {size}
server_round_robin = 1
""")

    def start(self):
        self.launch([program(), "pgbouncer.ini"], **self._as)
        self.wait_until(self._answers)
