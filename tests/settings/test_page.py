from pagemill.settings import JobSettings
from tests.support import settings_page


def test_the_manual_describes_every_setting_as_it_is():
    described = {name for group in settings_page.GROUPS.values() for name in group.model_fields}
    assert described == JobSettings.model_fields.keys()
    assert settings_page.PAGE.read_text() == settings_page.page()
