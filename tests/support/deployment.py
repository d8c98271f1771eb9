"""A consortium's folders on this machine, and its parties as threads or as processes."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from fedfire.consortium import rosters
from fedfire.consortium.coordinator_folder import CoordinatorFolder, create_consortium
from fedfire.consortium.coordinator_service import open_coordinator
from fedfire.consortium.member_folder import MemberFolder, enrol
from fedfire.consortium.site_service import take_part
from tests.support.runs import COMMAND
from tests.support.services import free_port

LOW_FLOORS = "min_pictures = 8\nmin_per_class = 1\n"


def append(file, text):
    file.write_text(file.read_text() + text)


class Deployment:
    def __init__(
        self,
        folder,
        sites,
        scheme="masked",
        backbone=None,
        host="127.0.0.1",
        site=LOW_FLOORS,
        **terms,
    ):
        self.folder, self.site_settings = folder, site
        self.backbone = f"backbone = '{backbone}'\n" if backbone else ""
        self.party_folder = CoordinatorFolder(folder / "coordinator")
        self.port = free_port()
        create_consortium(self.party_folder.path, f"{host}:{self.port}", host, scheme)
        append(self.party_folder.settings_file, f"starter = false\n{self.backbone}")
        requests = [self.enrol(name) for name in sites]
        if scheme == "threshold":
            requests.append(self.enrol("dealer"))
        self.redraw(requests, **terms)

    def enrol(self, name):
        request = enrol(
            self.folder / name, self.party_folder.invitation_file, name, name == "dealer"
        )
        if name != "dealer":
            append(self.folder / name / "site.toml", self.site_settings + self.backbone)
        return request

    def allow(self, name, recipes, settings=""):
        file = self.folder / name / "site.toml"
        file.write_text(file.read_text().replace('["solve"]', repr(recipes)) + settings)

    def redraw(self, requests=(), remove=(), quorum=None, colluders=None):
        self.roster = roster = rosters.update_roster(
            self.party_folder, requests, remove, quorum, colluders
        )
        for name in [*roster.names.values(), *["dealer"] * bool(roster.dealer)]:
            MemberFolder(self.folder / name).accept(roster, roster.fingerprint)

    def data(self, name):
        return self.folder / "pictures" / name

    def give(self, name, files):
        """Add pictures, in their class folders, to a site's training data."""
        for file in files:
            target = self.data(name) / "train" / file.parent.name / f"{file.parts[-3]}-{file.name}"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)

    @classmethod
    def found_in(cls, folder):
        """One that is there already."""
        deployment = cls.__new__(cls)
        deployment.folder = folder
        deployment.party_folder = CoordinatorFolder(folder / "coordinator")
        return deployment

    def copied_to(self, folder):
        port = free_port()
        for file in shutil.copytree(self.folder, folder).glob("*/*.toml"):
            file.write_text(file.read_text().replace(f":{self.port}", f":{port}"))
        return self.found_in(folder)

    def run(self, sites, hand_out=False, trust_labels=False, **flags):
        """One run in threads. The coordinator's result or error, and each site's."""

        def coordinate():
            with open_coordinator(
                self.party_folder.path, {"wait": 30, "deadline": 120, **flags}
            ) as service:
                return service.resend_model() if hand_out else service.run(fresh=False)

        def serve(name):
            data = [self.data(name)]
            (scores,) = take_part(self.folder / name, data, {"wait": 60}, False, trust_labels)
            return scores

        with ThreadPoolExecutor(len(sites) + 1) as pool:
            futures = {name: pool.submit(serve, name) for name in sites}
            futures["coordinator"] = pool.submit(coordinate)
        return {name: future.exception() or future.result() for name, future in futures.items()}

    def start(self, name, *arguments, command=COMMAND, data=None):
        """A party as a process. Its messages go to a file beside its folder."""
        role = ["coordinator", self.party_folder.path]
        if name != "coordinator":
            role = ["site", self.folder / name, data or self.data(name)]
        with self.output(name).open("ab") as output:
            return subprocess.Popen(
                [*command, *map(str, [*role, *arguments])], stdout=output, stderr=output
            )

    def output(self, name):
        return self.folder / f"{name}.txt"
