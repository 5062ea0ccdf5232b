-- MCP servers. How each is started is in the vault. An empty repo means every repository.
CREATE TABLE servers (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (repo, name)
);
