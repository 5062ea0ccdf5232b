"""How each channel is set up at its service. This imports nothing heavy, so that the command can show it."""

import json

SLACK_SCOPES = (
    *(f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("history", "read")),
    *("chat:write", "files:read", "im:write", "reactions:write", "users:read"),
)
_SLACK_MANIFEST = {
    "display_information": {"name": "sagent"},
    "features": {
        "bot_user": {"display_name": "sagent"},
        "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
    },
    "oauth_config": {"scopes": {"bot": SLACK_SCOPES}},
    "settings": {
        "socket_mode_enabled": True,
        "event_subscriptions": {"bot_events": [f"message.{kind}" for kind in ("channels", "groups", "im", "mpim")]},
    },
}
# View channels, send messages, add reactions, read history, create public threads, send in threads.
_DISCORD_RIGHTS = sum(1 << bit for bit in (10, 11, 6, 16, 35, 38))

USUAL_URLS = {
    "github": "https://github.com",
    "slack": "https://slack.com/api",
    "discord": "https://discord.com/api/v10",
}
TOKENS = {"slack": ("Bot token (xoxb-)", "App-level token (xapp-)")}
GUIDES = {
    "github": """\
Make a token at {url}/settings/tokens, for a bot's account or your own. It must be able to push to {project}.
  Classic: the scope repo.
  Fine-grained: Contents, Issues and Pull requests (read and write); Actions and Commit statuses (read).""",
    "gitea": """\
Make a token at {url}/user/settings/applications, for a bot's account or your own. It must be able to push
to {project}, and have the scopes write:repository, write:issue and read:user.""",
    "slack": f"""\
1. At https://api.slack.com/apps, create an app from this manifest. No two daemons may share one.

{json.dumps(_SLACK_MANIFEST).replace("{", "{{").replace("}", "}}")}

2. Under Basic Information, make an app-level token with the scope connections:write.
3. Install the app, and copy its bot token. Invite it to channels with /invite @sagent.""",
    "discord": f"""\
1. At https://discord.com/developers/applications, create an application. Under Bot, turn on Message Content Intent,
   and copy the token.
2. Add it to your server, with its application id in place of ID:
   https://discord.com/oauth2/authorize?client_id=ID&scope=bot&permissions={_DISCORD_RIGHTS}""",
}
