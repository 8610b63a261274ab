mod copies;
mod crashes;
mod damage;
mod format;
mod reading;
mod unsent;
mod upgrade;
mod writing;
