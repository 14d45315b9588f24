-- A dump of a file that release 0.1 wrote, at the time 1800000000. test_stores.py has its calls and tokens.
PRAGMA application_id = 1953194352;
PRAGMA user_version = 1;
CREATE TABLE approvals (token TEXT UNIQUE, scope TEXT, call TEXT, expires REAL);
INSERT INTO "approvals" VALUES('94f4d1f9381febc82b034a913a45ed5dffe31aba0e98a661fdcc9338936b7625','ann','ff3ae8a2b164aedb6d78ca752377c01a893d532e4bdf4731c66cf579bc3b2579',1800086400.0);
INSERT INTO "approvals" VALUES('15fec93f9a09f5a4fcbba8d52482e610c8dc2f9d33ad6dea3b9fbc8e63a045b6','ann','dc39d107da380747d6ed7619055ce559a452ed0c1a5a3551be0a24db7cf23a52',1800086400.0);
CREATE INDEX approvals_by_expiry ON approvals (expires);
