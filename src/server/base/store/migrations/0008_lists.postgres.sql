-- PostgreSQL runs this before 0008_lists.sql, to compare these names byte by byte as SQLite does.
ALTER TABLE workspaces ALTER COLUMN name TYPE TEXT COLLATE "C";
ALTER TABLE variable_sets ALTER COLUMN name TYPE TEXT COLLATE "C";

