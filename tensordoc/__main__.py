from tensordoc.commands.main import run

run()
