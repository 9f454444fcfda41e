//! Markup that the sections of the report share.

use maud::{Html, html};

use crate::ids::UnitId;
use crate::ui::status_category::StatusCategory;

pub(crate) fn render_unit_link(id: &UnitId) -> Html {
    html! { a.id href={ "#" (id) } { (id) } }
}

pub(crate) fn get_css_class(category: StatusCategory) -> &'static str {
    match category {
        StatusCategory::NeedsUser => "needs-user",
        StatusCategory::Active => "working",
        StatusCategory::Failed => "failed",
        StatusCategory::Pending | StatusCategory::NotRun => "pending",
        StatusCategory::Done => "done",
    }
}
