from dataclasses import make_dataclass

from pyreg.io.store.result import Result, save


def save_folder(tables, record, folder):
    result = make_dataclass("Tables", list(tables), bases=(Result,), frozen=True)
    save(result(**tables), record, folder)
