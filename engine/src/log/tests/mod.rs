mod copies;
mod crashes;
mod damage;
mod format;
mod reading;
mod writing;
