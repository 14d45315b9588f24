"""The chat shell: a line is a command, or a turn of the conversation."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from toolkit.chat.client import ChatClient
from toolkit.chat.config import KEYS, LOCAL_KEYS, Config
from toolkit.chat.files import ShellError
from toolkit.chat.history import Conversations, InputHistory
from toolkit.chat.keys import key_variable
from toolkit.chat.screen import Screen
from toolkit.errors import ToolDefinitionError, needs_extra
from toolkit.execution.executor import ToolExecutor
from toolkit.registry import ToolRegistry

with needs_extra("chat"):
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.output import create_output

COMMANDS = {
    "/config show": "show each setting, and where it comes from",
    "/config set local key=value": "change a setting for this folder",
    "/config set global key=value": "change a setting for every folder",
    "/continue": "restore the last conversation held in this folder",
    "/start": "start a fresh conversation",
    "/prompt": "show the system prompt",
    "/tools": "list the tools",
    "/help": "list the commands",
    "/exit": "leave",
}
_COMPLETIONS = [
    *(command for command in COMMANDS if "=" not in command),
    *(f"/config set local {key}=" for key in LOCAL_KEYS),
    *(f"/config set global {key}=" for key in KEYS),
]


class Shell:
    """`tools` returns the registry for a value of the `root` setting."""

    def __init__(
        self,
        config: Config,
        conversations: Conversations,
        screen: Screen,
        tools: Callable[[str | None], ToolRegistry],
    ) -> None:
        self._config, self._conversations, self._screen, self._tools = config, conversations, screen, tools
        self._executor = ToolExecutor(  # one for the shell's whole life, since it counts the runs
            approve=screen.approve, on_progress=screen.show_progress, middleware=[screen.show_call]
        )
        self._client = self._new_client()

    def _new_client(self) -> ChatClient:
        config = self._config
        return ChatClient(
            config["model"],
            provider=config["provider"],
            base_url=config["base_url"],
            system=config["system"],
            executor=self._executor.using(
                registry=self._tools(config["root"]), max_calls=config["max_tools"]
            ),
            on_text=self._screen.stream,
            strict=config["strict"] or False,
        )

    def run(self) -> bool:
        """Take lines until they end. For piped ones, say whether all of them worked."""
        at_keyboard, worked = self._screen.can_ask, True
        for line in self._typed_lines() if at_keyboard else sys.stdin:
            line = line.strip()
            if line == "/exit":
                break
            try:
                if re.match(r"/\w+(\s|$)", line):  # a path, as in "/etc/hosts is what?", is no command
                    self._command(line)
                elif line:
                    worked &= self.turn(line)
            except (ShellError, ImportError, ToolDefinitionError) as error:
                self._screen.print_error(str(error))
                worked = False
            except KeyboardInterrupt:
                if not at_keyboard:
                    raise
                self._screen.note("Stopped.")
        return worked or at_keyboard

    def _typed_lines(self) -> Iterator[str]:
        session = PromptSession[str](
            "> ",
            history=InputHistory(self._conversations.place),
            completer=WordCompleter(_COMPLETIONS, sentence=True),
            output=create_output(sys.__stderr__),
        )
        self._screen.prompt = session.app
        self._screen.note("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.")
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):
                    yield session.prompt()

    def turn(self, text: str) -> bool:
        """Say `text` to the model, and return whether it answered."""
        client = self._client
        if not client.model:
            raise ShellError("There is no model. Pass --model NAME, or use /config set global model=NAME.")
        variable = key_variable(client.provider)
        messages_before = len(client.messages)
        try:
            with self._screen.turn():
                answer = client.chat(text)
            if client.cut_off:
                self._screen.note("The answer was cut off by the model's limit on tokens, or by a filter.")
            elif not answer:
                self._screen.note("The model gave no answer.")
            return True
        except BrokenPipeError:
            raise
        except Exception as error:
            self._screen.print_error(self._explain(error, variable))
            return False
        finally:
            if len(client.messages) > messages_before:  # also after a failure, since tools may have run
                self._conversations.save(client.provider, client.messages)

    def _explain(self, error: Exception, variable: str) -> str:
        if getattr(error, "status_code", None) == 401:  # the server's own text quotes a part of the key
            return f"The server refused the key in {variable} (401)."
        if type(error).__name__ in ("APIConnectionError", "APITimeoutError"):  # each SDK has its own
            return f"Cannot reach {self._config['base_url'] or 'the API'}: {error.__cause__ or error}"
        return f"{type(error).__name__}: {error}"

    def _command(self, line: str) -> None:
        say = self._screen.say
        match line.split(maxsplit=3):
            case ["/config"] | ["/config", "show"]:
                self._show_config()
            case ["/config", "set", "local" | "global" as scope, setting] if "=" in setting:
                key, _, value = setting.partition("=")
                self._set(scope, key.strip(), value.strip())
            case ["/config", *_]:
                raise ShellError(
                    "Use /config show, /config set local key=value or /config set global key=value."
                )
            case ["/continue"]:
                self._client.messages = self._conversations.restore(self._client.provider)
                say(f"Restored the last conversation, of {len(self._client.messages)} messages.")
            case ["/start"]:
                self._start()
            case ["/prompt"]:
                say(self._config["system"].rstrip())
            case ["/tools"]:
                tools = self._client.executor.registry
                self._list({tool.name: (tool.description or "").split("\n\n")[0] for tool in tools})
            case ["/help"]:
                self._list(COMMANDS)
            case [name, *_]:
                problem = "takes nothing after it" if name in COMMANDS else "is no command"
                raise ShellError(f"{name} {problem}. /help lists the commands.")

    def _start(self) -> None:
        self._client.messages = []
        self._conversations.start()
        self._screen.say("Started a fresh conversation.")

    def _list(self, rows: dict[str, str]) -> None:
        width = max(map(len, rows), default=0)
        for name, text in rows.items():
            self._screen.say(f"{name:{width}}  {self._screen.brief(text, 1000)}")

    def _show_config(self) -> None:
        config = self._config
        values = {key: "not set" if config[key] is None else str(config[key]) for key in KEYS}
        self._list({key: f"{self._screen.brief(values[key])} ({config.source(key)})" for key in KEYS})
        self._screen.say("".join(f"\n{scope} file: {path}" for scope, path in config.paths.items()))

    def _set(self, scope: str, key: str, value: str) -> None:
        self._config.set(scope, key, value)
        source = self._config.source(key)
        still = f" The {source} value is the one in effect." if source != scope else ""
        self._screen.say(f"{'Set' if value else 'Removed'} {key} in {self._config.paths[scope]}.{still}")
        earlier, self._client = self._client, self._new_client()
        if self._client.provider == earlier.provider:
            self._client.messages = earlier.messages
        elif earlier.messages:  # they are in the other provider's format
            self._start()
