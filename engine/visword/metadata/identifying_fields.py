"""Recognition of the columns that identify a patient, by their normalized names."""

import re
import unicodedata

_PERSON = r"(patient|patients|pat|pt|subject)"
_PATIENT_ID_PATTERN = re.compile(
    rf"{_PERSON}(s|en)?(id|identifier|no|nr|number|num|nummer)|id(du|del|de)?(patient|paciente)|mrn|pid|ipp"
    r"|(medicalrecord|hospital|nhs)(no|number)"
)
_BIRTH_DATE_PATTERN = re.compile(
    rf"{_PERSON}?s?(dob|birthdate|birthday|dateofbirth|born|geburtsdatum|gebdatum|geboortedatum"
    r"|datedenaissance|fechadenacimiento|datadinascita|datadenascimento)(ddmmyy(yy)?|mmddyy(yy)?|yyyymmdd)?"
)
_NAME_PATTERN = re.compile(
    rf"{_PERSON}(s|en)?(full|first|last|middle|family|given|sur)?name|nameofpatient"
    r"|(full|first|last|middle|family|given|maiden|sur|fore|vor|nach)name|nom(dupatient|defamille)|prenom|apellidos?"
    r"|cognome|ssn|socialsecurity(no|number)"
)


def is_patient_id_field(name: str) -> bool:
    """Return whether the field `name` holds a patient's ID."""
    return bool(_PATIENT_ID_PATTERN.fullmatch(_fold_name(name)))


def is_birth_date_field(name: str) -> bool:
    """Return whether the field `name` holds a date of birth."""
    return bool(_BIRTH_DATE_PATTERN.fullmatch(_fold_name(name)))


def is_identifying_field(name: str) -> bool:
    """Return whether the field `name` holds a patient's name, date of birth or ID."""
    return is_patient_id_field(name) or is_birth_date_field(name) or bool(_NAME_PATTERN.fullmatch(_fold_name(name)))


def _fold_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFD", name))
